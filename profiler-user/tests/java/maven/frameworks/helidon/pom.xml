<?xml version="1.0" encoding="UTF-8"?>
<!-- Helidon SE runs each connection on a virtual thread. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>com.shop</groupId>
    <artifactId>parent</artifactId>
    <version>1.0</version>
    <relativePath>parent</relativePath>
  </parent>
  <artifactId>helidon</artifactId>

  <dependencies>
    <dependency>
      <groupId>io.helidon.webserver</groupId>
      <artifactId>helidon-webserver</artifactId>
      <version>4.5.0</version>
    </dependency>
  </dependencies>
</project>
