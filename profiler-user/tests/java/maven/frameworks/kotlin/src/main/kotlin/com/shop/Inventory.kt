@file:JvmName("Inventory")

package com.shop

import java.util.concurrent.Semaphore
import java.util.concurrent.locks.LockSupport
import java.util.concurrent.locks.ReentrantLock
import kotlin.concurrent.withLock

// Inventory.java in Kotlin, whose synchronized and withLock are inline functions.

private val ledger: ReentrantLock = ReentrantLock(true)
private val firstToHang: Semaphore = Semaphore(1)

@Volatile
var fault: String = "none"

@Volatile
private var lastConnection: Any? = null

fun reserve(): String = when (fault) {
    "pin" -> reserveOnConnection()
    "bottleneck" -> reserveInLedger()
    "hang" -> if (firstToHang.tryAcquire()) reserveOnConnection() else callWarehouse()
    else -> callWarehouse()
}

private fun reserveOnConnection(): String = synchronized(Any().also { lastConnection = it }) { callWarehouse() }

private fun reserveInLedger(): String = ledger.withLock { callWarehouse() }

private fun callWarehouse(reply: String = "reserved"): String {
    val nanos = when (fault) {
        "hurry" -> 100_000L
        "hang" -> 600_000_000_000L
        else -> 80_000_000L
    }
    LockSupport.parkNanos(nanos)
    return reply
}
