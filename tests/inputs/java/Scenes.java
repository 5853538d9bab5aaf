// Programs that know their own chains: java Scenes SCENE,... SECONDS
// Each scene uses that much CPU time. A comment "in NAME" marks a line that tests look for.

import java.lang.invoke.*;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.function.LongUnaryOperator;

public class Scenes {
    static long budget;
    static volatile long sink;
    static Object kept;

    public static long spin(long x) {
        for (long i = 0; i < 20_000; i++) x = x * 6364136223846793005L + (x >>> 7); // in spin
        return x;
    }

    interface Step {
        void run() throws Throwable;
    }

    /** Repeats a step until this thread has used the budget. */
    static void repeat(Step step) throws Throwable {
        var threads = ManagementFactory.getThreadMXBean();
        for (long end = threads.getCurrentThreadCpuTime() + budget; threads.getCurrentThreadCpuTime() < end;)
            for (int i = 0; i < 6; i++) step.run();
    }

    static class Shop {
        Shop() {
            sink = serve(sink); // in Shop
        }

        long serve(long x) {
            return wrap(x) + 1; // in serve
        }

        static long wrap(long x) {
            return spin(x) ^ 1; // in wrap
        }
    }

    static void chain() {
        kept = new Shop(); // in chain
    }

    static void lambda() {
        LongUnaryOperator work = x -> spin(x); // in lambda
        sink = work.applyAsLong(sink);
    }

    static native long down(long x);

    static long up(long x) {
        return spin(x); // in up
    }

    static void jni() {
        sink = down(sink); // in jni
    }

    static final long[] FROM = new long[1 << 15], TO = new long[1 << 15];

    static void copy() {
        System.arraycopy(FROM, 0, TO, 0, FROM.length - (int) (sink++ & 1)); // in copy
    }

    // Calls so short that most samples find a frame half built, or a dispatch stub.
    interface Shape {
        int sides(int depth);
    }

    static final Shape[] SHAPES = {new Dot(), new Line(), new Square()};

    static class Dot implements Shape {
        public int sides(int depth) { return depth == 0 ? 0 : SHAPES[depth % 3].sides(depth - 1); }
    }

    static class Line implements Shape {
        public int sides(int depth) { return depth == 0 ? 1 : SHAPES[depth % 3].sides(depth - 1) + 1; }
    }

    static class Square implements Shape {
        public int sides(int depth) { return depth == 0 ? 4 : SHAPES[depth % 3].sides(depth - 1) + 4; }
    }

    static void calls() {
        int sum = 0;
        for (int i = 0; i < 3000; i++) sum += SHAPES[i % 3].sides(i % 5); // in calls
        sink = sum;
    }

    // Keeps the collector and its barriers busy.
    static class Node {
        Node next;
        final byte[] load = new byte[64];
    }

    static final Node[] NODES = new Node[1 << 16];

    static void link(int at) {
        Node node = new Node(), old = NODES[at * 31 & 0xffff];
        if (old != null) old.next = null;
        node.next = old;
        NODES[at & 0xffff] = node;
    }

    static void garbage() {
        int start = (int) (sink += 5003);
        for (int i = 0; i < 5000; i++) link(start + i); // in garbage
    }

    static long descend(int depth) {
        return depth == 0 ? spin(sink) : descend(depth - 1) + 1;
    }

    static void deep() {
        sink = descend(100);
    }

    // Compiled code that calls through this site is thrown away, while it runs, when the site changes.
    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(long.class, 0L));
    static final MethodHandle CURRENT = SITE.dynamicInvoker();

    static long betray(boolean now) {
        if (!now) return 0;
        SITE.setTarget(MethodHandles.constant(long.class, sink));
        for (int i = 0; i < 300; i++) sink = spin(sink); // in betray
        return 1;
    }

    static Step betrayal;
    static boolean isDue;

    static void trust() throws Throwable {
        long before = (long) CURRENT.invokeExact();
        betrayal.run(); // in trust
        sink += before;
    }

    static void deoptimise() throws Throwable {
        // With three kinds of step, the call in trust is not inlined.
        Step[] steps = {() -> betray(isDue), () -> {}, () -> {}};
        for (int i = 0; i <= 30_000; i++) {
            isDue = i == 30_000;
            betrayal = steps[i % 3];
            trust(); // in deoptimise
        }
    }

    // Each class is a copy of Lane0 under new names. It is compiled, unloaded, and its memory reused.
    static class Loader extends ClassLoader {
        Runnable copy(int lane) throws Exception {
            byte[] model = Scenes.class.getResourceAsStream("Lane0.class").readAllBytes();
            byte[] bytes = new String(model, StandardCharsets.ISO_8859_1).replace("ane0", "ane" + lane)
                    .getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void from1(Runnable lane) { lane.run(); }
    static void from2(Runnable lane) { lane.run(); }
    static void from3(Runnable lane) { lane.run(); }
    static int turn;

    static void churn() throws Exception {
        int lane = turn++ % 3 + 1;
        if (lane == 1) from1(new Loader().copy(1));
        if (lane == 2) from2(new Loader().copy(2));
        if (lane == 3) from3(new Loader().copy(3));
        System.gc();
    }

    // After a yield, the outer frames of a virtual thread stay on the heap until they are returned to.
    static long parked(int depth) {
        if (depth > 0) return parked(depth - 1) + 1; // in parked
        Thread.yield();
        for (int i = 0; i < 50; i++) sink = spin(sink);
        return 0;
    }

    static void errand() {
        // A virtual thread has no CPU clock. A turn takes about a millisecond.
        for (long turns = budget / 1_000_000; turns > 0; turns--) parked(8); // in errand
    }

    static void virtual() throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, (Runnable) Scenes::errand)).join();
    }

    static void hang() throws Exception {
        Files.createFile(Path.of("hung"));
        Thread.sleep(1_000_000); // in hang
    }

    static void play(String scene) throws Throwable {
        switch (scene) {
            case "chain" -> repeat(Scenes::chain);
            case "lambda" -> repeat(Scenes::lambda);
            case "jni" -> { System.loadLibrary("scenes"); repeat(Scenes::jni); }
            case "copy" -> repeat(Scenes::copy);
            case "calls" -> repeat(Scenes::calls);
            case "garbage" -> repeat(Scenes::garbage);
            case "deep" -> repeat(Scenes::deep);
            case "deoptimise" -> repeat(Scenes::deoptimise);
            case "churn" -> repeat(Scenes::churn);
            case "virtual" -> virtual();
            case "hang" -> hang();
            case "settle" -> settle();
            case "await" -> await();
            default -> throw new IllegalArgumentException(scene);
        }
    }

    /** Gives the profiler time to read libjvm. */
    static void settle() throws Throwable {
        for (int i = 0; i < 2; i++) repeat(() -> sink = spin(sink));
    }

    static void await() throws Exception {
        Files.createFile(Path.of("ready"));
        while (!Files.exists(Path.of("go")))
            for (int i = 0; i < 100; i++) chain();
    }

    public static void main(String[] arguments) throws Throwable {
        budget = (long) (Double.parseDouble(arguments[1]) * 1e9);
        for (String scene : arguments[0].split(",")) play(scene); // in main
    }
}
