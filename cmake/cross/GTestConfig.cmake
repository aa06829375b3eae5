set(googletest /usr/src/googletest/googletest)
set(googlemock /usr/src/googletest/googlemock)
add_library(googletest STATIC
  ${googletest}/src/gtest-all.cc ${googletest}/src/gtest_main.cc ${googlemock}/src/gmock-all.cc)
target_include_directories(googletest PRIVATE ${googletest} ${googlemock})
target_compile_options(googletest PRIVATE -O0)
foreach(name gtest gtest_main gmock)
  add_library(GTest::${name} ALIAS googletest)
endforeach()
