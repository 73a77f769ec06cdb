#include "common/rpc/credential_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <memory>

#include "common/error.h"
#include "common/units.h"

namespace fabricbench {
namespace {

std::string read_pem_file(const fs::path& path) {
  std::string text = read_file(path, kMiB);
  if (text.find("-----BEGIN ") == std::string::npos) {
    fail(ErrorKind::bad_input, "{} is not a PEM file", path.string());
  }
  return text;
}

// A file that is cut off after its first certificate would pass any check of that one alone.
void require_whole_certificates(const std::string& pem, const fs::path& path) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  STACK_OF(X509_INFO)* entries = PEM_X509_INFO_read_bio(input.get(), nullptr, nullptr, nullptr);
  bool has_certificate = false;
  for (int i = 0; i < sk_X509_INFO_num(entries); ++i) {
    has_certificate |= sk_X509_INFO_value(entries, i)->x509 != nullptr;
  }
  sk_X509_INFO_pop_free(entries, X509_INFO_free);
  ERR_clear_error();
  if (!has_certificate) {
    fail(ErrorKind::bad_input, "{} is cut off or damaged, or holds no certificate", path.string());
  }
}

}  // namespace

std::string read_authority(const fs::path& directory) {
  std::string pem = read_pem_file(directory / "ca.crt");
  require_whole_certificates(pem, directory / "ca.crt");
  return pem;
}

KeyedCertificate read_identity(const fs::path& directory) {
  KeyedCertificate pair{.certificate = read_pem_file(directory / "tls.crt"),
                        .key = read_pem_file(directory / "tls.key")};
  require_usable(pair, directory / "tls.crt");
  require_whole_certificates(pair.certificate, directory / "tls.crt");
  return pair;
}

}  // namespace fabricbench
