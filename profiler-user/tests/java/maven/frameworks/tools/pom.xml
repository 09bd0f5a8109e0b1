<?xml version="1.0" encoding="UTF-8"?>
<!-- Only downloads the agents and the Graal compiler. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>com.shop</groupId>
    <artifactId>parent</artifactId>
    <version>1.0</version>
    <relativePath>parent</relativePath>
  </parent>
  <artifactId>tools</artifactId>

  <properties>
    <mdep.stripVersion>true</mdep.stripVersion>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.opentelemetry.javaagent</groupId>
      <artifactId>opentelemetry-javaagent</artifactId>
      <version>2.34.0</version>
    </dependency>
    <dependency>
      <groupId>org.jacoco</groupId>
      <artifactId>org.jacoco.agent</artifactId>
      <version>0.8.16</version>
      <classifier>runtime</classifier>
    </dependency>
    <dependency>
      <groupId>org.graalvm.compiler</groupId>
      <artifactId>compiler</artifactId>
      <version>23.1.8</version>
    </dependency>
  </dependencies>
</project>
