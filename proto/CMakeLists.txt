set(generated)
foreach(name grpc/health/v1/health onnx/model tensorboard/event muster/v1/spec muster/v1/data muster/v1/usage
             muster/v1/job muster/v1/stored muster/v1/blob_service
             muster/v1/client_service muster/v1/worker_service)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(grpc_flags)
  if(name MATCHES _service$)
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    set(grpc_flags --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
                   --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${grpc_flags} ${name}.proto
    DEPENDS ${name}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Generating code for ${name}.proto")
  list(APPEND generated ${outputs})
endforeach()
add_custom_target(muster_proto_sources DEPENDS ${generated})

muster_headers(muster_rpc_headers
  HEADERS <google/protobuf/generated_message_reflection.h> <google/protobuf/message.h>
          <grpcpp/grpcpp.h> <nlohmann/json.hpp>
          <muster/v1/client_service.pb.h> <muster/v1/stored.pb.h> <muster/v1/worker_service.pb.h>
  DEPS gRPC::grpc++ protobuf::libprotobuf)
add_dependencies(muster_rpc_headers muster_proto_sources)
target_include_directories(muster_rpc_headers SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_library(muster_proto STATIC ${generated} abseil_under_tsan.cc)
target_precompile_headers(muster_proto REUSE_FROM muster_rpc_headers)
add_dependencies(muster_proto muster_proto_sources)
target_include_directories(muster_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(muster_proto PUBLIC protobuf::libprotobuf gRPC::grpc++)
