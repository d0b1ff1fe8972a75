#pragma once

#include <memory>
#include <string>

#include "io/http/client.h"

namespace pqfeed {

/// One PUT, or above 10 MiB a multipart upload, which holds two parts in memory.
std::unique_ptr<NewFile> CreateObject(std::shared_ptr<HttpClient> client,
                                      const std::string& address);

}  // namespace pqfeed
