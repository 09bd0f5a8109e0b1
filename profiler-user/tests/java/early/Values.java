import java.util.concurrent.locks.LockSupport;
import jdk.internal.vm.Continuation;

/**
 * Parks two virtual threads, one of them pinned, under compiled methods that take a value object's
 * fields as arguments. Such a method extends its caller's frame (JEP 401). It needs JDK 28 with
 * {@code --enable-preview}. It prints its pid when they are parked.
 */
public final class Values {
    value record Price(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) { }

    static final class Ledger { }

    private static volatile Runnable action = () -> { };
    private static volatile Object escaped;

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 30_000; i++) {
            outerRoot();
        }
        action = LockSupport::park;
        Thread unmounted = Thread.ofVirtual().name("unmounted").start(Values::outerRoot);
        Thread pinned = Thread.ofVirtual().name("pinned").start(() -> {
            Continuation.pin();
            outerRoot();
        });
        while (unmounted.getState() != Thread.State.WAITING || pinned.getState() != Thread.State.WAITING) {
            Thread.sleep(10);
        }
        System.out.println("{\"pid\":" + ProcessHandle.current().pid() + "}");
        System.in.read();
    }

    /** The test keeps this interpreted, so that it passes the object itself. */
    private static void outerRoot() {
        Ledger ledger = new Ledger();
        escaped = ledger;
        synchronized (ledger) {
            innerRoot(new Price(1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
        }
    }

    private static long innerRoot(Price price) {
        act();
        return price.a + price.b + price.c + price.d + price.e + price.f + price.g + price.h + price.i + price.j;
    }

    /** The test keeps this interpreted, so that a new action deoptimises nothing. */
    private static void act() {
        action.run();
    }
}
