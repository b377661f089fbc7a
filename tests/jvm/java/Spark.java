import java.io.*;
import org.apache.spark.util.sketch.BloomFilter;

class Spark extends Library<BloomFilter> {
    BloomFilter create(String type, long capacity, double errorRate) {
        return BloomFilter.create(capacity, errorRate);
    }

    BloomFilter read(String type, InputStream in) throws Exception { return BloomFilter.readFrom(in); }
    void write(BloomFilter filter, OutputStream out) throws Exception { filter.writeTo(out); }
    boolean put(BloomFilter filter, Object key) { return filter.put(key); }
    boolean mightContain(BloomFilter filter, Object key) { return filter.mightContain(key); }
    void merge(BloomFilter into, BloomFilter other) throws Exception { into.mergeInPlace(other); }

    public static void main(String[] arguments) throws Exception { new Spark().serve(); }
}
