import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.Arrays;

/**
 * Runs another main class, with "any address" meaning loopback.
 *
 * <p>Beam's job server and its services for workers listen on every interface, whatever host they
 * are given. They ask for no password, and run the code that they are sent.
 */
public class OnLoopback {
  public static void main(String[] args) throws Exception {
    Field family = InetAddress.class.getDeclaredField("impl");
    family.setAccessible(true);
    Field any = family.get(null).getClass().getDeclaredField("anyLocalAddress");
    any.setAccessible(true);
    any.set(family.get(null), InetAddress.getLoopbackAddress());

    Object rest = Arrays.copyOfRange(args, 1, args.length);
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
  }
}
