package com.shop;

import io.smallrye.common.annotation.RunOnVirtualThread;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;

@Path("/orders")
public class Orders {
    @GET
    @RunOnVirtualThread
    public String order() {
        return Inventory.reserve();
    }
}
