cmake_minimum_required(VERSION 3.18)

file(STRINGS src/neutronkit/version.py version_line REGEX "^__version__")
string(REGEX REPLACE ".*\"(.*)\".*" "\\1" NEUTRONKIT_VERSION "${version_line}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/neutronkit/version.py)
project(neutronkit LANGUAGES C CXX)

option(NEUTRONKIT_WERROR "Treat compiler warnings as errors" OFF)
set(NEUTRONKIT_SANITIZE "" CACHE STRING "Sanitizers for everything, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(WIN32)
  set(CMAKE_SHARED_LIBRARY_PREFIX "")  # MinGW would add "lib"
endif()

if(MSVC)
  add_compile_options(/W3 $<$<BOOL:${NEUTRONKIT_WERROR}>:/WX>)
else()
  # A fused multiply-add would round differently from the reference kernels.
  add_compile_options(-Wall -Wextra -ffp-contract=off $<$<BOOL:${NEUTRONKIT_WERROR}>:-Werror>)
endif()
if(NEUTRONKIT_SANITIZE)
  add_compile_options(-fsanitize=${NEUTRONKIT_SANITIZE} -fno-sanitize-recover=all -g)
  add_link_options(-fsanitize=${NEUTRONKIT_SANITIZE})
endif()

add_subdirectory(native/firmware)
add_subdirectory(native/driver)
add_subdirectory(native/delegate)
add_subdirectory(native/fuzz)
