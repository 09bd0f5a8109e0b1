package com.shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.Executors;
import org.junit.jupiter.api.Test;

/** The mock answers in 2 ms, so no pin is long. */
class RemoteCallTest {
    @Test
    void asksForTheRate() throws Exception {
        var loopback = InetAddress.getLoopbackAddress();
        try (var mock = new ServerSocket(0, 1, loopback);
                var connection = new Socket(loopback, mock.getLocalPort());
                var accepted = mock.accept();
                var requests = Executors.newVirtualThreadPerTaskExecutor()) {
            Executors.newSingleThreadExecutor(Thread.ofPlatform().daemon().factory()).submit(() -> {
                while (accepted.getInputStream().read() >= 0) {
                    Thread.sleep(2);
                    accepted.getOutputStream().write(42);
                }
                return null;
            });
            var rates = new Rates(connection);
            for (int i = 0; i < 100; i++) {
                assertEquals(42, requests.submit(rates::current).get());
            }
        }
    }
}
