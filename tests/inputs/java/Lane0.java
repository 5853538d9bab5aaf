// The model for the classes that Scenes loads and unloads. Each copy has another digit in its names.

public class Lane0 implements Runnable {
    static long sink;

    static long innerLane0(long x) {
        for (long i = 0; i < 100; i++) x = x * 6364136223846793005L + (x >>> 7);
        return x;
    }

    static long outerLane0(long x) {
        return innerLane0(x) + 1;
    }

    public void run() {
        for (int i = 0; i < 40_000; i++) sink = outerLane0(sink);
    }
}
