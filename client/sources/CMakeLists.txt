muster_library(muster_sources
  SOURCES arrow_formats.cc arrow_table.cc arrow_times.cc byte_stream.cc cells.cc column_reader.cc
          constant_columns.cc conventions.cc
          csv_delimiter.cc csv_footer.cc csv_layout.cc csv_table.cc csv_text.cc encodings.cc file_formats.cc
          json_table.cc postgres_table.cc
          source.cc source_spec.cc sqlite_table.cc text_stream.cc
          workbook_parts.cc workbook_table.cc xml_archive.cc
  DEPS muster_arrow muster_files
  PRIVATE_DEPS absl::flat_hash_set FastFloat::fast_float EXPAT::EXPAT ICU::uc PkgConfig::libzip
               PkgConfig::uchardet Parquet::parquet_shared
               PostgreSQL::PostgreSQL simdjson::simdjson SQLite3::SQLite3 utf8proc::utf8proc)
muster_hot_sources(cells.cc column_reader.cc csv_table.cc csv_text.cc)
