import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Deadlocks two carriers in a way that pins on every JDK, and prints the stack of the first as
 * Java sees it. That stack has compiled, inlined and interpreted frames, some of them on the heap.
 */
public final class Held {
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static final CountDownLatch INITIALIZING = new CountDownLatch(1);
    private static volatile Runnable action = () -> { };

    static final class Guard { }

    static final class Config {
        static {
            INITIALIZING.countDown();
            guarded(new Guard());
        }

        static void touch() { }
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 20_000; i++) {
            guarded(new Guard());
        }
        Bystanders.start();
        Thread owner = Thread.ofVirtual().name("owner").start(() -> {
            LOCK.lock();
            LockSupport.park();
        });
        awaitWaiting(owner);
        action = LOCK::lock;
        Thread initializer = Thread.ofVirtual().name("инициатор").start(() -> descend(60));
        INITIALIZING.await();
        awaitWaiting(initializer);
        StackTraceElement[] stack = initializer.getStackTrace();
        Thread.ofVirtual().name("latecomer").start(Held::awaitConfig);
        Thread.sleep(500);
        LockSupport.unpark(owner);

        for (StackTraceElement frame : List.of(stack)) {
            System.out.println(frame.getClassName() + "." + frame.getMethodName() + ":" + frame.getLineNumber());
        }
        loadOptionalClasses();
        System.out.println("READY");
        System.in.read();
    }

    /** Those whose fields pinwatch reads, and that the deadlock does not need. */
    private static void loadOptionalClasses() throws Exception {
        List<String> names = new java.util.ArrayList<>(List.of(
                "sun.nio.ch.Poller",
                "jdk.internal.misc.ThreadFlock",
                "jdk.internal.misc.ThreadFlock$ThreadContainerImpl",
                "java.util.concurrent.ThreadPerTaskExecutor",
                "java.util.concurrent.ConcurrentHashMap$CounterCell",
                "java.util.concurrent.ConcurrentHashMap$TreeBin",
                "java.util.concurrent.locks.ReentrantReadWriteLock$Sync",
                "java.util.concurrent.ArrayBlockingQueue",
                "java.util.concurrent.PriorityBlockingQueue",
                "java.util.concurrent.LinkedBlockingDeque",
                "java.util.concurrent.LinkedBlockingDeque$Node",
                "java.util.concurrent.CompletableFuture$AsyncRun"));
        for (String kind : List.of("Synchronizer", "LongSynchronizer")) {
            for (String inner : List.of("", "$Node", "$ConditionObject")) {
                names.add("java.util.concurrent.locks.AbstractQueued" + kind + inner);
            }
        }
        if (Runtime.version().feature() >= 25) {
            names.add("java.util.concurrent.DelayScheduler$ScheduledForkJoinTask");
        }
        for (String name : names) {
            Class.forName(name);
        }
        // The pollers' threads have to come to rest.
        Thread.sleep(500);
    }

    /** From JDK 26, a thread that used the class directly would unmount to wait for it. */
    private static void awaitConfig() {
        try {
            Class.forName("Held$Config");
        } catch (ClassNotFoundException missing) {
            throw new IllegalStateException(missing);
        }
    }

    private static void descend(int depth) {
        if (depth > 0) {
            descend(depth - 1);
            return;
        }
        Thread.yield();
        Config.touch();
    }

    private static void guarded(Guard guard) {
        synchronized (guard) {
            act(guard);
        }
    }

    private static volatile Object escaped;

    private static void act(Guard guard) {
        escaped = guard;
        perform();
    }

    private static void perform() {
        action.run();
    }

    static void awaitWaiting(Thread thread) throws InterruptedException {
        while (thread.getState() != Thread.State.WAITING) {
            Thread.sleep(10);
        }
        Thread.sleep(50);
    }
}
