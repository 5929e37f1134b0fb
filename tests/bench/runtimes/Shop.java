// Usage: java -cp JETTY_JARS Shop.java PORT
// A servlet in Jetty: /orders builds, sorts and formats records with streams, and counts them under a monitor.
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

public class Shop {
    private static final Map<String, Integer> VIEWS = new HashMap<>();

    static String listOrders() {
        return IntStream.range(0, 40)
            .mapToObj(index -> Map.entry("item " + index, index * 37 % 101 * 1.5))
            .sorted(Comparator.comparing(order -> -order.getValue()))
            .map(order -> {
                synchronized (VIEWS) {
                    VIEWS.merge(order.getKey(), 1, Integer::sum);
                }
                return String.format("{\"name\":\"%s\",\"total\":%.2f}", order.getKey(), order.getValue());
            })
            .collect(Collectors.joining(",", "[", "]"));
    }

    public static void main(String[] arguments) throws Exception {
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new ServletHolder(new HttpServlet() {
            @Override
            protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
                response.setContentType("application/json");
                response.getWriter().write(listOrders());
            }
        }), "/orders");
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        server.setHandler(context);
        server.start();
        System.out.println("ready");
    }
}
