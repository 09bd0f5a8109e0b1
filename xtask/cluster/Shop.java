import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Serves each request on a virtual thread. The argument is {@code healthy}, {@code pinning}, {@code queueing} or {@code computing}. */
public class Shop {
    private static final long CALL_NANOS = 200_000_000;
    private static final ReentrantLock LEDGER = new ReentrantLock(true);

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(8080), 64);
        server.setExecutor(Executors.newVirtualThreadPerTaskExecutor());
        server.createContext("/", exchange -> order(exchange, arguments[0]));
        server.start();
    }

    private static void order(HttpExchange exchange, String mode) throws IOException {
        switch (mode) {
            case "pinning" -> reserve(exchange);
            case "queueing" -> book();
            case "computing" -> compute();
            default -> LockSupport.parkNanos(CALL_NANOS);
        }
        exchange.sendResponseHeaders(204, -1);
        exchange.close();
    }

    private static void reserve(Object connection) {
        synchronized (connection) {
            LockSupport.parkNanos(CALL_NANOS);
        }
    }

    private static void book() {
        LEDGER.lock();
        try {
            LockSupport.parkNanos(CALL_NANOS);
        } finally {
            LEDGER.unlock();
        }
    }

    private static void compute() {
        long end = System.nanoTime() + CALL_NANOS;
        while (System.nanoTime() < end) {
            Thread.onSpinWait();
        }
    }
}
