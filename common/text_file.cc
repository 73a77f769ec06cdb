#include "common/text_file.h"

#include <absl/strings/str_replace.h>
#include <iconv.h>

#include <memory>

namespace fabricbench {
namespace {

// Ends at the first character that cannot be converted, such as half of one.
std::string from_utf16(std::string bytes) {
  const std::unique_ptr<void, decltype(&iconv_close)> converter(iconv_open("UTF-8", "UTF-16"),
                                                                iconv_close);
  std::string text(2 * bytes.size(), ' ');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    bytes = from_utf16(std::move(bytes));
  }
  // Files that were joined keep their marks in the middle.
  return absl::StrReplaceAll(
      bytes, {{"\ufeff", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}});
}

}  // namespace fabricbench
