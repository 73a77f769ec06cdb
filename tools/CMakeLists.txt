fb_folder(import LINK fb_engine_import nlohmann_json::nlohmann_json)
fb_folder(compare LINK fb_engine_import fb_report_text)
fb_folder(simulate LINK fb_engine_plan fb_common_clock absl::inlined_vector)
fb_folder(sizing BATCH 18 LINK fb_engine_roofline fb_report_text)
