package com.shop;

import java.io.IOException;
import java.net.Socket;

/** Asks a remote service under its monitor. */
public final class Rates {
    private final Socket service;

    public Rates(Socket service) {
        this.service = service;
    }

    public synchronized int current() throws IOException {
        service.getOutputStream().write(1);
        return service.getInputStream().read();
    }
}
