#pragma once

#include <optional>
#include <string>

#include "io/stores/hub_api.h"

namespace pqfeed {

// What huggingface_hub has downloaded into its cache, which pqfeed reads and never writes.

/// The commit that the revision had when it was last downloaded. Throws kNotFound.
std::string DownloadedCommit(const HubSettings& hub, const HubAddress& address);

/// All files of the commit, downloaded or not. Empty if no listing was kept.
std::optional<HubFiles> KeptListing(const HubSettings& hub, const HubAddress& address,
                                    const std::string& commit);

/// Those that were downloaded.
HubFiles DownloadedFiles(Store& local, const HubSettings& hub, const HubAddress& address,
                         const std::string& commit);

std::optional<FileInfo> FindDownload(Store& local, const HubSettings& hub,
                                     const HubAddress& address, std::string_view commit,
                                     const HubFile& file);

}  // namespace pqfeed
