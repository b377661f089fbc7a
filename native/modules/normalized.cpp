// maybeset._native.normalized: the digests of records under `--normalize`.
#include "binding/texts.hpp"
#include "kernel/dedup/short_texts.hpp"
#include "kernel/hash/record_digest.hpp"
#include "kernel/text/invisible.hpp"
#include "kernel/text/normalized_url.hpp"

namespace maybeset {
namespace {

// A record's parts have the byte 0xFF between them. `append(form, part)` adds a part's normal form,
// or returns false if it has none, and is to be compared as it is.
template <class Append>
void digest_parts(Texts texts, std::span<const u8> secret, std::span<Hash> out, Append append) {
    require(out.size() == texts.size(), "there is one digest for each text");
    require(secret.size() >= XXH3_SECRET_SIZE_MIN, "the secret is too short");
    without_gil([&] {
        std::string form;
        for (size_t i = 0; i < texts.size(); ++i) {
            const auto text = texts[i];
            form.clear();
            for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
                end = text.find('\xff', start);
                const auto part = text.substr(start, end - start);
                if (append(form, part)) form += "n\xff";
                else (form += part) += "r\xff";
            }
            out[i] = xxh3_with_secret(form, secret);
        }
    });
}

void digest_texts(Texts texts, std::span<const u8> secret, size_t rules_version,
                  std::span<Hash> out) {
    VisibleText visible(rules_version);
    ShortDigester digester;
    digest_parts(texts, secret, out, [&](std::string& form, std::string_view part) {
        const auto words = digester.normal_form(visible(part));
        form += words;
        return !words.empty();
    });
}

void digest_urls(Texts texts, std::span<const u8> secret, size_t rules_version,
                 std::span<Hash> out) {
    digest_parts(texts, secret, out, [=](std::string& form, std::string_view part) {
        return url::append_page_address(form, part, rules_version);
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_normalized() {
    return make_module("maybeset._native.normalized", {function<digest_texts>("digest_texts"),
                                                       function<digest_urls>("digest_urls")});
}

}  // namespace maybeset
