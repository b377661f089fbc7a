import com.google.common.hash.*;
import java.io.*;
import java.nio.charset.StandardCharsets;

class Guava extends Library<BloomFilter<Object>> {
    @SuppressWarnings("unchecked")
    static Funnel<Object> funnel(String type) {
        Funnel<?> funnel = switch (type) {
            case "long" -> Funnels.longFunnel();
            case "int" -> Funnels.integerFunnel();
            case "bytes" -> Funnels.byteArrayFunnel();
            case "utf16" -> Funnels.unencodedCharsFunnel();
            default -> Funnels.stringFunnel(StandardCharsets.UTF_8);
        };
        return (Funnel<Object>) funnel;
    }

    BloomFilter<Object> create(String type, long capacity, double errorRate) {
        return BloomFilter.create(funnel(type), capacity, errorRate);
    }

    BloomFilter<Object> read(String type, InputStream in) throws Exception {
        return BloomFilter.readFrom(in, funnel(type));
    }

    void write(BloomFilter<Object> filter, OutputStream out) throws Exception { filter.writeTo(out); }
    boolean put(BloomFilter<Object> filter, Object key) { return filter.put(key); }
    boolean mightContain(BloomFilter<Object> filter, Object key) { return filter.mightContain(key); }
    void merge(BloomFilter<Object> into, BloomFilter<Object> other) { into.putAll(other); }

    public static void main(String[] arguments) throws Exception { new Guava().serve(); }
}
