// The stored form of a report, on bytes that are put together here. tests/compat holds those of releases.
#include <fmt/core.h>

#include <bit>
#include <boost/crc.hpp>
#include <limits>

#include "lastbit/report.hpp"
#include "support/testing.hpp"

namespace lastbit::test::storing {
namespace {

std::string stored_as(int version, const std::string& content) {
  const std::string bytes = fmt::format("lastbit.stored-report/{}\n{}", version, content);
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + fmt::format("{:08x}", crc.checksum());
}

// For fewer than 24 bytes.
std::string cbor_text(const std::string& text) { return static_cast<char>(0x60 + text.size()) + text; }

std::string cbor_entry(const std::string& name, const std::string& value) {
  return '\xa1' + cbor_text(name) + value;
}

std::string varint(double value) {
  std::string bytes;
  auto word = std::bit_cast<std::uint64_t>(value);
  for (; word >= 0x80; word >>= 7) bytes += static_cast<char>(word | 0x80);
  return bytes + static_cast<char>(word);
}

// In version 1 a zero byte is a zero, an absent value or an empty list.
std::optional<double> ratio_from_version_1(char measured, double got, double golden) {
  const auto zeros = [](std::size_t count) { return std::string(count, '\0'); };
  const auto error = [&](double rms) { return zeros(1) + varint(rms) + zeros(2); };
  const std::string accuracy = std::string{'\1', '\4', measured} + error(got) + error(golden);
  return deserialize_report(stored_as(1, zeros(31) + accuracy + zeros(15))).accuracy.value().ratio;
}

TEST(StoredReport, Version1GainsItsErrorRatio) {
  constexpr double infinite = std::numeric_limits<double>::infinity();
  EXPECT_EQ(ratio_from_version_1(4, 0.75, 0.25), 3);
  EXPECT_EQ(ratio_from_version_1(4, 0, 0.25), 0);
  EXPECT_EQ(ratio_from_version_1(4, 0, 0), 1);
  EXPECT_EQ(ratio_from_version_1(4, 0.5, 0), std::nullopt);
  EXPECT_EQ(ratio_from_version_1(0, 0, 0), std::nullopt);
  EXPECT_EQ(ratio_from_version_1(4, infinite, infinite), std::nullopt);
}

TEST(StoredReport, KeepsTheFieldsThatVersion1Lacked) {
  Report report;
  report.accuracy = Report::Accuracy{.ratio = 2.5};
  report.bounds = Report::Bounds{.beyond_pooled = true};
  report.schedule = Report::Schedule{.undetermined = true};
  const Report again = deserialize_report(serialize(report));
  EXPECT_EQ(again.accuracy.value().ratio, 2.5);
  EXPECT_TRUE(again.bounds.value().beyond_pooled);
  EXPECT_TRUE(again.schedule.value().undetermined);
}

TEST(StoredReport, KeepsTheBitsOfEveryKindOfDouble) {
  const std::vector<std::uint64_t> codes{0x8000000000000000, 1,
                                         0x36a0000000000000, 0x3fb999999999999a,
                                         0x7fefffffffffffff, 0x7ff0000000000000,
                                         0xfff0000000000000, 0x7ff0000000000001,
                                         0xfff8000000000000};
  Report report;
  for (const std::uint64_t code : codes) report.details.gap_map.push_back(std::bit_cast<double>(code));
  std::vector<std::uint64_t> read;
  const Report again = deserialize_report(serialize(report));
  read.reserve(codes.size());
  for (const double value : again.details.gap_map) read.push_back(std::bit_cast<std::uint64_t>(value));
  EXPECT_EQ(read, codes);
}

TEST(StoredReport, ReadsFieldsByNameAndGivesTheOthersTheirDefaults) {
  const std::string fields = '\xa2' + cbor_text("schedule") + cbor_entry("promote_every", "\x18\x80") +
                             cbor_text("verdict") + cbor_text("plausible");
  const Report report = deserialize_report(stored_as(2, fields));
  EXPECT_EQ(report.verdict, Verdict::plausible);
  EXPECT_EQ(report.schedule.value().promote_every, 128);
  EXPECT_EQ(report.schedule.value().split_k, 1);
}

TEST(StoredReport, RefusesWhatItCouldNotKeep) {
  const auto read = [](const std::string& fields) { return deserialize_report(stored_as(2, fields)); };
  EXPECT_REFUSED(deserialize_report(stored_as(3, "\xa0")), "newer");
  EXPECT_REFUSED(read(cbor_entry("unheard_of", "\1")), "newer");
  EXPECT_REFUSED(read(cbor_entry("verdict", cbor_text("unheard_of"))), "newer");
  for (const std::string& fields :
       {cbor_entry("verdict", "\1"), cbor_entry("shape", "\1"), cbor_entry("nan", "\x80"),
        cbor_entry("elements", cbor_text("1")), cbor_entry("elements", '\x1b' + std::string(8, '\xff')),
        cbor_entry("shape", '\x9b' + std::string(8, '\x7f')),
        cbor_entry("accuracy", cbor_entry("ratio", "\1")),
        cbor_entry("bounds", cbor_entry("beyond_pooled", "\1")), std::string("\x80"), std::string("\xa0\xa0"),
        std::string()}) {
    EXPECT_REFUSED(read(fields), "damaged");
  }
}

TEST(StoredReport, NestingCannotOverflowTheStack) {
  const auto read_run_of = [](char head) {
    return deserialize_report(stored_as(2, cbor_entry("shape", std::string(1 << 20, head))));
  };
  EXPECT_REFUSED(read_run_of('\x81'), "nested");
  // Arrays, text and bytes of open length, and tags.
  for (const char head : {'\x9f', '\x7f', '\x5f', '\xc6'}) EXPECT_REFUSED(read_run_of(head), "damaged");
}

}  // namespace
}  // namespace lastbit::test::storing
