# Include this after project() and after your executable's target exists. It finds the target of
# Zephyr or of the MCUXpresso SDK. In any other project, set NK_TARGET to your target first.
if(NOT DEFINED NK_TARGET)
  if(TARGET "${MCUX_SDK_PROJECT_NAME}")
    set(NK_TARGET ${MCUX_SDK_PROJECT_NAME})
  elseif(TARGET app)
    set(NK_TARGET app)
  else()
    message(FATAL_ERROR [[Set NK_TARGET to the target that runs the model.]])
  endif()
endif()

enable_language(CXX)
target_include_directories(${NK_TARGET} PRIVATE ${CMAKE_CURRENT_LIST_DIR})
target_sources(${NK_TARGET} PRIVATE
//% for source in sources
  ${CMAKE_CURRENT_LIST_DIR}/{{ source }}
//% endfor
)
