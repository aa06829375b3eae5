foveal_add_layer(hub
  SOURCES ../repository.cpp cache.cpp client.cpp http.cpp hub_repository.cpp names.cpp settings.cpp sha256.cpp
  USES foveal_core CURL::libcurl OpenSSL::Crypto)
target_compile_definitions(foveal_hub PRIVATE FOVEAL_VERSION="${PROJECT_VERSION}")
