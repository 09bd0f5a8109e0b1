package com.shop;

import io.helidon.webserver.WebServer;

public final class Shop {
    public static void main(String[] arguments) {
        WebServer server = WebServer.builder()
                .host("127.0.0.1")
                .routing(routing -> routing.get("/orders", (request, response) -> response.send(Inventory.reserve())))
                .build()
                .start();
        Console.serve(server.port(), Inventory::setFault);
    }
}
