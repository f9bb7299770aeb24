# Installs the library with its CMake and pkg-config files, and sets up CPack.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_target_property(library_type tokendraw TYPE)
string(COMPARE EQUAL ${library_type} STATIC_LIBRARY is_static)

install(TARGETS tokendraw EXPORT tokendraw-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tokendraw TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tokendraw)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tokendraw)
install(EXPORT tokendraw-targets NAMESPACE tokendraw:: DESTINATION ${package_folder})
configure_package_config_file(cmake/tokendraw-config.cmake.in tokendraw-config.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(tokendraw-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/tokendraw-config.cmake
  ${PROJECT_BINARY_DIR}/tokendraw-config-version.cmake
  DESTINATION ${package_folder})

# Paths are relative to the .pc file, so that the package can be moved.
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_includes ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pc_file pc_name pc_library pc_requires pc_libraries)
  configure_file(cmake/tokendraw.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

if(is_static)
  set(requires "spdlog libhwy libhwy-contrib")
  set(libraries "${OpenMP_CXX_FLAGS} -lstdc++ -lm")
  set(lm_head_requires openblas)
  set(ops_requires "lapacke openblas")
  if(TOKENDRAW_CUDA)
    # The runtime may be found through a link, away from the toolkit's other libraries.
    get_target_property(cudart CUDA::cudart_static IMPORTED_LOCATION)
    file(REAL_PATH ${cudart} cudart)
    cmake_path(GET cudart PARENT_PATH cuda_folder)
    string(APPEND libraries " -L${cuda_folder} -lcudart_static -ldl -lrt -pthread")
    set(lm_head_libraries -lcublasLt)
    set(ops_libraries "-lcusolver -lcublas")
  endif()
endif()
install_pc_file(tokendraw tokendraw "${requires}" "${libraries}")

install(FILES 3rdparty/vendors.cmake DESTINATION ${package_folder})
foreach(component IN LISTS tokendraw_components)
  set(target tokendraw_${component})
  install(TARGETS ${target} EXPORT tokendraw-${component}-targets)
  install(EXPORT tokendraw-${component}-targets NAMESPACE tokendraw:: DESTINATION ${package_folder})
  # The flags of MPI and NCCL are left to the host, which uses them itself.
  install_pc_file(tokendraw-${component} ${target} "tokendraw ${${component}_requires}"
    "${${component}_libraries}")
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(back_end cpu)
  if(TOKENDRAW_CUDA)
    set(back_end cuda)
  endif()
  string(REPLACE _LIBRARY "" linkage ${library_type})
  string(TOLOWER ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}-${back_end}-${linkage}
    CPACK_SYSTEM_NAME)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
