foveal_add_layer(train
  SOURCES batches.cpp dataset.cpp fingerprint.cpp lbfgs.cpp metrics.cpp option_table.cpp output_folder.cpp
          probe.cpp recipes.cpp report.cpp report_confusion.cpp report_curves.cpp report_html.cpp run_state.cpp
          targets.cpp
  USES foveal_checkpoint foveal_data)
target_link_libraries(foveal_train PRIVATE PkgConfig::GLIB PNG::PNG)
