#pragma once

#include <string>

namespace fabricbench {

// An address, and how traffic to it is protected.
struct Endpoint {
  // HOST:PORT, or unix:PATH.
  std::string address;
  // Holds ca.crt, tls.crt and tls.key, for mutual TLS.
  std::string credentials_directory;
  // Allows TCP without credentials.
  bool insecure = false;

  bool is_unix_socket() const { return address.starts_with("unix:"); }
  // The address without its port or IPv6 brackets.
  std::string host() const {
    const std::string name = address.substr(0, address.rfind(':'));
    return name.starts_with('[') ? name.substr(1, name.size() - 2) : name;
  }
};

}  // namespace fabricbench
