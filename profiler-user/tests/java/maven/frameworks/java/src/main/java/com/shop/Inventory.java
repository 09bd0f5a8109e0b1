package com.shop;

import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** What each request does. The fault is {@code none}, {@code pin}, {@code bottleneck}, {@code hang} or {@code hurry}. */
public final class Inventory {
    private static final ReentrantLock LEDGER = new ReentrantLock(true);
    /** One request hangs under a monitor, and the others without. */
    private static final Semaphore FIRST_TO_HANG = new Semaphore(1);

    private static volatile String fault = "none";
    /** Lets each monitor escape, since the compiler removes the locking of one that does not. */
    private static volatile Object lastConnection;

    private Inventory() { }

    public static void setFault(String name) {
        fault = name;
    }

    public static String reserve() {
        return switch (fault) {
            case "pin" -> reserveOnConnection();
            case "bottleneck" -> reserveInLedger();
            case "hang" -> FIRST_TO_HANG.tryAcquire() ? reserveOnConnection() : callWarehouse();
            default -> callWarehouse();
        };
    }

    private static String reserveOnConnection() {
        Object connection = new Object();
        lastConnection = connection;
        synchronized (connection) {
            return callWarehouse();
        }
    }

    private static String reserveInLedger() {
        LEDGER.lock();
        try {
            return callWarehouse();
        } finally {
            LEDGER.unlock();
        }
    }

    private static String callWarehouse() {
        LockSupport.parkNanos(switch (fault) {
            case "hurry" -> 100_000L;
            case "hang" -> 600_000_000_000L;
            default -> 80_000_000L;
        });
        return "reserved";
    }
}
