package com.shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.function.Consumer;

/** How a test talks to a service. */
public final class Console {
    private Console() { }

    /** Prints the pid and the port, passes on and echoes each line of input, and ends the JVM with the input. */
    public static void serve(int port, Consumer<String> setFault) {
        System.out.println("{\"pid\":" + ProcessHandle.current().pid() + "}");
        System.out.println(port);
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(setFault.andThen(System.out::println));
        Runtime.getRuntime().halt(0);
    }
}
