import java.nio.file.Files;
import java.nio.file.Path;

/** Runs hotLeaf under middleCaller and outerCaller for ever; makes the file "warm" once it is hot. */
public class Hot {
    static volatile int sink;

    static int hotLeaf(int sum) {
        for (int i = 0; i < 100000; i++) sum = sum * 31 + i;
        return sum;
    }

    static int middleCaller() {
        return hotLeaf(sink) + 1;
    }

    static void outerCaller() {
        sink = middleCaller();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 1000; i++) outerCaller();
        Files.createFile(Path.of("warm"));
        while (true) outerCaller();
    }
}
