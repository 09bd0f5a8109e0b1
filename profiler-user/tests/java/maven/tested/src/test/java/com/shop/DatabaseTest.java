package com.shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.sql.DriverManager;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Innocent, but its virtual threads are the first to use H2, and wait while its classes are initialised. */
class DatabaseTest {
    @Test
    void eachRequestGetsItsAnswer() throws Exception {
        try (var requests = Executors.newVirtualThreadPerTaskExecutor()) {
            var answers = requests.invokeAll(IntStream.range(0, 16).mapToObj(DatabaseTest::doubling).toList());
            for (int i = 0; i < answers.size(); i++) {
                assertEquals(2 * i, answers.get(i).get());
            }
        }
    }

    private static Callable<Integer> doubling(int number) {
        return () -> {
            try (var connection = DriverManager.getConnection("jdbc:h2:mem:");
                    var row = connection.createStatement().executeQuery("select 2 * " + number)) {
                row.next();
                return row.getInt(1);
            }
        };
    }
}
