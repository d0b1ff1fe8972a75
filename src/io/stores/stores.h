#pragma once

#include <memory>
#include <string>

#include "io/store.h"

namespace pqfeed {

// Each checks the address's form and its own settings, and makes no request.

/// Objects, in any bucket of one endpoint. Requests that write are not counted.
std::shared_ptr<Store> OpenS3Store(const std::string& address, const StorageOptions& options);
std::shared_ptr<Store> OpenGcsStore(const std::string& address, const StorageOptions& options);
/// Blobs, in any container of one account.
std::shared_ptr<Store> OpenAzureStore(const std::string& address, const StorageOptions& options);
/// Datasets of the Hugging Face Hub, each at the commit that its revision had when first asked for.
std::shared_ptr<Store> OpenHubStore(const std::string& address, const StorageOptions& options);
/// Files on any web server. It has no folders.
std::shared_ptr<Store> OpenWebStore(const std::string& address, const StorageOptions& options);

/// The store itself makes no buckets, since a mistyped name should be an error.
void MakeS3Bucket(const std::string& address, const S3Options& options);

}  // namespace pqfeed
