<?xml version="1.0" encoding="UTF-8"?>
<!-- Jetty runs each request on a virtual thread. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>com.shop</groupId>
    <artifactId>parent</artifactId>
    <version>1.0</version>
    <relativePath>parent</relativePath>
  </parent>
  <artifactId>jetty</artifactId>

  <dependencies>
    <dependency>
      <groupId>org.eclipse.jetty</groupId>
      <artifactId>jetty-server</artifactId>
      <version>12.1.15</version>
    </dependency>
  </dependencies>
</project>
