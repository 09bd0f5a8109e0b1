package com.shop;

import io.quarkus.runtime.QuarkusApplication;
import io.quarkus.runtime.annotations.QuarkusMain;
import io.quarkus.vertx.http.HttpServer;
import jakarta.inject.Inject;

@QuarkusMain
public class Shop implements QuarkusApplication {
    @Inject
    HttpServer server;

    @Override
    public int run(String... arguments) {
        Console.serve(server.getPort(), Inventory::setFault);
        return 0;
    }
}
