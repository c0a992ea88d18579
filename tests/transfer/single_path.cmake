# Fails if product code under ROOT copies between host and device by any path but src/transfer's.
# Run as: cmake -DROOT=FOLDER -P single_path.cmake

# only_in(FOLDERS WHAT PATTERN): PATTERN must be found under FOLDERS, a regular expression, and nowhere else.
function(only_in folders what pattern)
  set(found FALSE)
  foreach(source IN LISTS sources)
    file(STRINGS ${ROOT}/${source} lines REGEX "${pattern}")
    if(lines AND source MATCHES "^(${folders})")
      set(found TRUE)
    elseif(lines)
      message(SEND_ERROR "${source} ${what}: ${lines}")
    endif()
  endforeach()
  if(NOT found)
    message(SEND_ERROR "nothing in ${folders} ${what}, so this check is out of date")
  endif()
endfunction()

foreach(folder src include cli python examples)
  file(GLOB_RECURSE more RELATIVE ${ROOT} ${ROOT}/${folder}/*.c ${ROOT}/${folder}/*.h ${ROOT}/${folder}/*.py)
  list(APPEND sources ${more})
endforeach()

only_in("src/transfer/|src/driver/" "names a driver's host copy" "host_copy")
only_in("src/transfer/" "calls a driver's host copy" "(->|\\.)host_copy(_batch)? *\\(")
only_in("src/driver/" "names a vendor's copy" "(cu|cuda|hip|hipDrv)Memcpy")
only_in("src/driver/vendor/" "names a synchronous copy" "(cu|hip)Memcpy(HtoD|DtoH|2D)?(_v2)?([^A-Za-z0-9_]|$)")
