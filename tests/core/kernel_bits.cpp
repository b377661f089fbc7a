// Fills Bloom filters with the kernel alone, and prints their bytes for test_bits.py.
#include <cstdio>
#include <string>
#include <vector>

#include "kernel/filters/bloom.hpp"
#include "kernel/hash/key_hash.hpp"

using namespace maybeset;

// False if batch and single answers disagree, or a key is missing.
bool print_filter(unsigned words, unsigned probes) {
    std::vector<u64> bits(150 * words);
    u64 count = 0;
    Bloom filter{{bits.data(), 3, 50, words, probes}, &count, 1000};

    std::vector<i64> numbers(2000);
    std::iota(numbers.begin(), numbers.end(), -100);
    const WordHashes hashes{reinterpret_cast<const char*>(numbers.data()), 8, u64(1) << 63};
    std::vector<u8> answers(numbers.size());
    filter.add_many(hashes, 200, answers.data());
    for (size_t length = 0; length < 300; ++length) {
        filter.add(PublicHash()(std::string(length, 'x')));
    }
    std::fwrite(&count, 8, 1, stdout);
    std::fwrite(bits.data(), 8, bits.size(), stdout);

    filter.contains_many(hashes, numbers.size(), answers.data());
    for (size_t i = 0; i < numbers.size(); ++i) {
        if (answers[i] != filter.contains(hashes[i]) || (i < 200 && !answers[i])) return false;
    }
    return true;
}

int main() {
    std::fputs(use_vectors ? VectorLanes::name : "portable", stdout);
    if (!print_filter(8, 1) || !print_filter(8, 3) || !print_filter(4, 1)) return 1;
    const Hash keyed = SecretHash{1, 2}(std::string(21, 'x'));
    std::fwrite(&keyed, sizeof keyed, 1, stdout);
}
