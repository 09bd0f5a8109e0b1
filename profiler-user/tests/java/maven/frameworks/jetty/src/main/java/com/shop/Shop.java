package com.shop;

import java.util.concurrent.Executors;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.util.Callback;
import org.eclipse.jetty.util.thread.QueuedThreadPool;

public final class Shop extends Handler.Abstract {
    public static void main(String[] arguments) throws Exception {
        QueuedThreadPool pool = new QueuedThreadPool();
        pool.setVirtualThreadsExecutor(Executors.newVirtualThreadPerTaskExecutor());
        Server server = new Server(pool);
        ServerConnector connector = new ServerConnector(server);
        connector.setHost("127.0.0.1");
        server.addConnector(connector);
        server.setHandler(new Shop());
        server.start();
        Console.serve(connector.getLocalPort(), Inventory::setFault);
    }

    @Override
    public boolean handle(Request request, Response response, Callback callback) {
        Content.Sink.write(response, true, Inventory.reserve(), callback);
        return true;
    }
}
