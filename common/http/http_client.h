#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>
#include <vector>

namespace fabricbench {

using CurlHandle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;
using CurlHeaders = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

// A handle for HTTP and HTTPS alone, which follows no redirect.
CurlHandle open_curl(const std::string& url);
CurlHeaders curl_headers(const std::vector<std::string>& lines);

// Throws bad_input, naming `what` but not the URL, which may be a secret.
void require_http_url(const std::string& url, const std::string& what);

struct HttpCall {
  std::string url;
  std::string method = "GET";
  std::vector<std::string> headers;
  std::string body;
  // In place of the system's authorities.
  std::string ca_file;
  bool use_proxy = true;
  double timeout_s = 10;
};

struct HttpReply {
  long status = 0;
  std::string body;

  bool is_success() const { return status / 100 == 2; }
};

// Throws unavailable if no reply came.
HttpReply call_http(const HttpCall& call);

}  // namespace fabricbench
