package com.shop;

import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.Query;

public interface OrderRepository extends JpaRepository<Order, Long> {
    /** The sleep stands for a query that the database is slow to answer. */
    @Query(value = "select (select count(*) from orders) from pg_sleep(:millis / 1000.0)", nativeQuery = true)
    long countOpen(int millis);
}
