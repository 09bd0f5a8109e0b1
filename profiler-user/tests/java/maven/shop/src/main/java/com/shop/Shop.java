package com.shop;

import java.io.IOException;
import java.io.OutputStream;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Prints its pid and then its port, and ends when its input closes. */
@SpringBootApplication
public class Shop {
    public static void main(String[] arguments) throws IOException {
        System.out.println("{\"pid\":" + ProcessHandle.current().pid() + "}");
        var context = SpringApplication.run(Shop.class, arguments);
        System.out.println(context.getEnvironment().getProperty("local.server.port"));
        System.in.transferTo(OutputStream.nullOutputStream());
        Runtime.getRuntime().halt(0);
    }
}
