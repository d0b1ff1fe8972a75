# What the remote stores link. The installed package includes this too, since its libraries are static.
# Older versions of libcurl sign some paths and queries differently from S3.
find_package(CURL 8.14 REQUIRED)
find_package(pugixml REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(aws-c-auth REQUIRED)
find_package(azure-identity-cpp REQUIRED)
