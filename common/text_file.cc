#include "common/text_file.h"

#include <absl/strings/str_replace.h>
#include <utf8.h>

#include <algorithm>
#include <cstring>

#include "common/error.h"

namespace fabricbench {
namespace {

constexpr char16_t kByteOrderMark = 0xfeff;

// `bytes` start with a byte-order mark. Half a unit at the end, from a cut-off file, is dropped.
std::string from_utf16(const std::string& bytes) {
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (units.front() != kByteOrderMark) {
    std::ranges::transform(units, units.begin(), [](char16_t unit) {
      return static_cast<char16_t>(__builtin_bswap16(unit));
    });
  }
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    fail(ErrorKind::bad_input, "the file starts as UTF-16 and is damaged; save it as UTF-8");
  }
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    bytes = from_utf16(bytes);
  }
  // Files that were joined keep their marks in the middle.
  return absl::StrReplaceAll(
      bytes, {{"\ufeff", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}});
}

}  // namespace fabricbench
