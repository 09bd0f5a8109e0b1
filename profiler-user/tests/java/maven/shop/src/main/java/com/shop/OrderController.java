package com.shop;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
class OrderController {
    private final OrderRepository orders;
    private final int queryMillis;

    OrderController(OrderRepository orders, @Value("${shop.query-millis}") int queryMillis) {
        this.orders = orders;
        this.queryMillis = queryMillis;
    }

    @GetMapping("/orders")
    String summary() {
        return orders.countOpen(queryMillis) + " open orders";
    }
}
