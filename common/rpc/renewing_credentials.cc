// gRPC can watch the files itself, but serves whatever it finds there, and a key that does not fit
// its certificate then fails every handshake. So it is given copies in memory to watch, which are
// replaced only by files that have been checked.
#include "common/rpc/renewing_credentials.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/rpc/credential_files.h"

namespace fabricbench {
namespace {

// For our look at the folder, and for gRPC's at the copies.
constexpr unsigned kLookIntervalS = 1;

FileDescriptor memory_file(const std::string& contents) {
  FileDescriptor file(::memfd_create("credentials", MFD_CLOEXEC));
  if (!file) {
    fail(ErrorKind::unavailable, "cannot keep credentials in memory: {}", errno_text());
  }
  write_all(file, contents, "credentials in memory");
  return file;
}

// The last good version of some PEM text, under a path that stays the same.
class CheckedCopy {
 public:
  // `read` throws unless the text is fit for use.
  CheckedCopy(std::string what, std::function<std::string()> read)
      : what_(std::move(what)), read_(std::move(read)), text_(read_()), file_(memory_file(text_)) {}

  std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

  void refresh() {
    try {
      const std::string text = read_();
      if (text != text_) {
        // All at once, so that gRPC never reads half of it.
        ::dup3(memory_file(text).get(), file_.get(), O_CLOEXEC);
      }
      if (text != text_ || !problem_.empty()) {
        spdlog::info("serving {} as renewed", what_);
      }
      text_ = text;
      problem_.clear();
    } catch (const Error& error) {
      if (problem_ != error.what()) {
        problem_ = error.what();
        spdlog::warn("{}; still serving {} as last read", problem_, what_);
      }
    }
  }

 private:
  std::string what_;
  std::function<std::string()> read_;
  std::string text_;
  FileDescriptor file_;
  // The one that was logged last, until it is mended.
  std::string problem_;
};

class CredentialWatch {
 public:
  explicit CredentialWatch(const fs::path& directory)
      : authority_("ca.crt", [directory] { return read_authority(directory); }),
        // In one text, so that they change together. A PEM reader skips what it does not look for.
        identity_("tls.crt and tls.key", [directory] {
          const KeyedCertificate pair = read_identity(directory);
          return pair.key + "\n" + pair.certificate;
        }) {
    namespace tls = grpc::experimental;
    tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
        identity_.path(), identity_.path(), authority_.path(), kLookIntervalS));
    options.watch_root_certs();
    options.watch_identity_key_cert_pairs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    credentials_ = tls::TlsServerCredentials(options);
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (sleep_for(std::chrono::seconds(kLookIntervalS), stop)) {
        authority_.refresh();
        identity_.refresh();
      }
    });
  }

  grpc::ServerCredentials* credentials() const { return credentials_.get(); }

 private:
  CheckedCopy authority_;
  CheckedCopy identity_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::jthread thread_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> renewing_credentials(const fs::path& directory) {
  const auto watch = std::make_shared<CredentialWatch>(directory);
  return {watch, watch->credentials()};
}

}  // namespace fabricbench
