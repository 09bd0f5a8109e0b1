package com.shop;

import io.micronaut.http.MediaType;
import io.micronaut.http.annotation.Controller;
import io.micronaut.http.annotation.Get;
import io.micronaut.runtime.Micronaut;
import io.micronaut.runtime.server.EmbeddedServer;
import io.micronaut.scheduling.TaskExecutors;
import io.micronaut.scheduling.annotation.ExecuteOn;
import java.util.Map;

@Controller("/orders")
public class Shop {
    public static void main(String[] arguments) {
        Map<String, Object> properties = Map.of("micronaut.server.host", "127.0.0.1", "micronaut.server.port", -1);
        var context = Micronaut.build(arguments).banner(false).deduceEnvironment(false).properties(properties).start();
        Console.serve(context.getBean(EmbeddedServer.class).getPort(), Inventory::setFault);
    }

    @Get(produces = MediaType.TEXT_PLAIN)
    @ExecuteOn(TaskExecutors.BLOCKING)
    public String order() {
        return Inventory.reserve();
    }
}
