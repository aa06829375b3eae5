# foveal_add_example(NAME OUTPUT) builds NAME.cpp, and tests that what it prints matches a regular expression.
function(foveal_add_example name output)
  add_executable(example_${name} ${name}.cpp)
  foveal_configure(example_${name})
  target_link_libraries(example_${name} PRIVATE foveal::foveal)
  add_test(NAME example_${name} COMMAND example_${name})
  set_tests_properties(example_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${output}")
endfunction()

foveal_add_example(attention "to .4, 3, 5.\n.*to .1, 3, 4.\n")
foveal_add_example(gated_network "logits .4, 10.\n")
foveal_add_example(train_own_model "16 of 16 new images right")
foveal_add_example(wide_vit "85043002 parameters\n0\\.[0-9]+ \\+ 0\\.[0-9]+ = 1\\.0000\n")
