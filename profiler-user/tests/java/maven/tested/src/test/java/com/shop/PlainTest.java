package com.shop;

import static org.junit.jupiter.api.Assertions.assertFalse;

import org.junit.jupiter.api.Test;

class PlainTest {
    @Test
    void runsOnAPlatformThread() {
        assertFalse(Thread.currentThread().isVirtual());
    }
}
