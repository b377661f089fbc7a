import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;

/** Serves a library's Bloom filter to programs.py: a request on each line, and a line in reply. */
abstract class Library<Filter> {
    static final HexFormat HEX = HexFormat.of();

    abstract Filter create(String type, long capacity, double errorRate);
    abstract Filter read(String type, InputStream in) throws Exception;
    abstract void write(Filter filter, OutputStream out) throws Exception;
    abstract boolean put(Filter filter, Object key);
    abstract boolean mightContain(Filter filter, Object key);
    abstract void merge(Filter into, Filter other) throws Exception;

    /** Text comes as its UTF-16 units, so that no decoder mends a lone surrogate. */
    static Object key(String type, String word) {
        return switch (type) {
            case "long" -> Long.valueOf(word);
            case "int" -> Integer.valueOf(word);
            case "bytes" -> HEX.parseHex(word);
            default -> ByteBuffer.wrap(HEX.parseHex(word)).asCharBuffer().toString();
        };
    }

    void serve() throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in));
        Filter filter = null;
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = line.split(" ", -1);
            String verb = words[0], type = words[1];
            var reply = new StringBuilder();
            switch (verb) {
                case "create" ->
                    filter = create(type, Long.parseLong(words[2]), Double.parseDouble(words[3]));
                case "read", "merge" -> {
                    Filter given = read(type, new ByteArrayInputStream(HEX.parseHex(words[2])));
                    if (verb.equals("read")) filter = given;
                    else merge(filter, given);
                }
                case "write" -> {
                    var out = new ByteArrayOutputStream();
                    write(filter, out);
                    reply.append(HEX.formatHex(out.toByteArray()));
                }
                case "put", "query" -> {
                    for (int i = 2; i < words.length; ++i) {
                        Object key = key(type, words[i]);
                        boolean yes = verb.equals("put") ? put(filter, key) : mightContain(filter, key);
                        reply.append(yes ? '1' : '0');
                    }
                }
                default -> throw new IllegalArgumentException(verb);
            }
            System.out.println(reply);
        }
    }
}
