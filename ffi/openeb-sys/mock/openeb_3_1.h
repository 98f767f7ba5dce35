// As much of OpenEB 3.1's interface as the shim uses, over one imaginary camera, for tests of the shim
// itself.
//
// The camera is plugged in while the file named by GOLDEYE_STAND_IN exists. It has the habits of real ones:
// rate control starts on, the header is a third party's, and once unplugged it throws, also from its
// destructor.

#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <unistd.h>
#include <vector>

#define METAVISION_SDK_VERSION_MAJOR 3
#define METAVISION_SDK_VERSION_MINOR 1
#define METAVISION_SDK_VERSION_PATCH 2

namespace Metavision {

using Fields = std::map<std::string, std::string>;

inline bool plugged() {
    return access(std::getenv("GOLDEYE_STAND_IN"), F_OK) == 0;
}

inline void transfer() {
    if (!plugged()) {
        throw std::runtime_error("LIBUSB_ERROR_NO_DEVICE");
    }
}

struct RawFileHeader {
    Fields fields{{"integrator_name", "Maker"}, {"plugin_name", "mock"}, {"format", "EVT2"}};
    const Fields &get_header_map() const {
        return fields;
    }
    std::string get_field(const std::string &key) const {
        return fields.count(key) != 0 ? fields.at(key) : "";
    }
};

struct I_HW_Identification {
    struct SensorInfo {
        uint16_t major_version_ = 3, minor_version_ = 1;
    };
    RawFileHeader get_header() const {
        return {};
    }
    SensorInfo get_sensor_info() const {
        return {};
    }
    Fields get_system_info() const {
        return {{"FX3 Speed", "480"}};
    }
    std::string get_serial() const {
        transfer();
        return "7";
    }
    std::vector<std::string> get_available_raw_format() const {
        return {"EVT2"};
    }
};

struct I_Geometry {
    int get_width() const {
        return 640;
    }
    int get_height() const {
        return 480;
    }
};

struct I_Erc {
    bool enabled = true;
    void enable(bool on) {
        enabled = on;
        std::fprintf(stderr, "rate control is %s\n", on ? "on" : "off");
    }
    bool is_enabled() const {
        return enabled;
    }
};

struct I_LL_Biases {
    std::map<std::string, int> get_all_biases() const {
        return {{"bias_fo", 1477}};
    }
    // Someone pulls the cable just then.
    bool set(const std::string &, int) {
        std::remove(std::getenv("GOLDEYE_STAND_IN"));
        transfer();
        return true;
    }
};

struct DeviceRoi {
    DeviceRoi(int, int, int, int) {
    }
};

struct I_ROI {
    void set_ROI(const DeviceRoi &, bool) {
    }
    void enable(bool) {
    }
};

struct I_TriggerIn {
    bool enable(uint32_t id) {
        return id == 0 || id == 6 || id == 7;
    }
};

// Like an early EVK1, the camera has none.
struct I_TriggerOut {
    void set_period(uint32_t) {
    }
    void set_duty_cycle(double) {
    }
    bool enable() {
        return true;
    }
    void disable() {
    }
};

struct I_DeviceControl {
    void start() {
    }
    void stop() {
        transfer();
    }
    ~I_DeviceControl() {
        stop();
    }
};

struct DataTransfer {
    using BufferPtr = std::shared_ptr<std::vector<uint8_t>>;
};

// Darkness: one time word in each buffer.
struct I_EventsStream {
    uint32_t word = 0x80000000;
    void start() {
    }
    void stop() {
    }
    short poll_buffer() {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        return plugged() ? 1 : -1;
    }
    uint8_t *get_latest_raw_data(long &size) {
        size = sizeof word;
        return reinterpret_cast<uint8_t *>(&++word);
    }
};

struct Device {
    std::tuple<I_HW_Identification, I_Geometry, I_Erc, I_LL_Biases, I_ROI, I_TriggerIn, I_DeviceControl,
               I_EventsStream>
        facilities;
    template <typename Facility> Facility *get_facility() {
        if constexpr (std::is_same_v<Facility, I_TriggerOut>) {
            return nullptr;
        } else {
            return &std::get<Facility>(facilities);
        }
    }
};

struct DeviceDiscovery {
    static std::vector<std::string> list() {
        return std::vector<std::string>(plugged() ? 1 : 0, "Maker:mock:7");
    }
    static std::unique_ptr<Device> open(const std::string &) {
        return std::make_unique<Device>();
    }
};

} // namespace Metavision
