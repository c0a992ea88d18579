# A project of its own, which knows headrace only as an installed package.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

find_package(headrace 0.1 REQUIRED)

add_executable(shared consumer.c)
target_link_libraries(shared PRIVATE headrace::headrace)

add_executable(static consumer.c)
target_link_libraries(static PRIVATE headrace::static)
