/* Checks and patches an ELF file, and loads it through a memfd. */
#include "worker/functions/plugin_image.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

cc_status plugin_image_dlopen(const char *path, void **library)
{
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (*library != NULL) {
        return CC_OK;
    }
    const char *error = dlerror();
    size_t length = strlen(path);
    bool repeats_path = text_starts_with(error, path) && error[length] == ':';
    return status_set(CC_ERROR_PLUGIN, "%s", repeats_path ? error + length + 2 : error);
}

static bool contains(struct bytes file, uint64_t offset, uint64_t size)
{
    return offset <= file.size && size <= file.size - offset;
}

static bool read_at(struct bytes file, uint64_t offset, void *record, size_t size)
{
    if (!contains(file, offset, size)) {
        return false;
    }
    memcpy(record, (const char *)file.data + offset, size);
    return true;
}

static bool read_header(struct bytes file, Elf64_Ehdr *header)
{
    return read_at(file, 0, header, sizeof *header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64;
}

/* The loader maps a file without checking its length, and a cut-off one would crash the worker.
 * Linkers put the section table last. */
static bool is_cut_off(struct bytes file)
{
    Elf64_Ehdr header;
    return read_header(file, &header) &&
           !contains(file, header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize);
}

static bool read_section(struct bytes file, size_t index, Elf64_Shdr *section)
{
    Elf64_Ehdr header;
    return read_header(file, &header) && index < header.e_shnum &&
           read_at(file, header.e_shoff + index * sizeof *section, section, sizeof *section);
}

/* Returns an empty section if the file has no whole one of this type. */
static Elf64_Shdr find_section(struct bytes file, Elf64_Word type)
{
    Elf64_Shdr section;
    for (size_t i = 0; read_section(file, i, &section); i++) {
        if (section.sh_type == type && contains(file, section.sh_offset, section.sh_size)) {
            return section;
        }
    }
    return (Elf64_Shdr){0};
}

/* GCC makes the static data of C++ templates and inline functions unique in the process. A second
 * build would then use the tables of the first, and neither could be unloaded. Other compilers make
 * such symbols weak, and so do we. */
static cc_status weaken_unique_symbols(struct bytes file, int fd)
{
    Elf64_Shdr table = find_section(file, SHT_DYNSYM);
    Elf64_Sym symbol;
    for (uint64_t at = table.sh_offset;
         at < table.sh_offset + table.sh_size && read_at(file, at, &symbol, sizeof symbol);
         at += sizeof symbol) {
        if (ELF64_ST_BIND(symbol.st_info) == STB_GNU_UNIQUE) {
            symbol.st_info = (unsigned char)ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
            TRY(pwrite(fd, &symbol, sizeof symbol, (off_t)at) < 0 ? status_errno("pwrite") : CC_OK);
        }
    }
    return CC_OK;
}

/* Many libraries cannot be unloaded safely: OpenMP's, for one, leaves its threads running. */
static void keep_dependencies(struct bytes file)
{
    Elf64_Shdr table = find_section(file, SHT_DYNAMIC);
    Elf64_Shdr names;
    if (!read_section(file, table.sh_link, &names) ||
        !contains(file, names.sh_offset, names.sh_size)) {
        return;
    }
    const char *text = (const char *)file.data + names.sh_offset;
    Elf64_Dyn entry;
    for (uint64_t at = table.sh_offset;
         at < table.sh_offset + table.sh_size && read_at(file, at, &entry, sizeof entry);
         at += sizeof entry) {
        uint64_t name = entry.d_un.d_val;
        if (entry.d_tag == DT_NEEDED && name < names.sh_size &&
            memchr(text + name, '\0', names.sh_size - name) != NULL) {
            dlopen(text + name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        }
    }
}

static cc_status fill_and_load(struct bytes bytes, struct plugin_image *image)
{
    TRY(file_write(image->fd, bytes.data, bytes.size));
    TRY(weaken_unique_symbols(bytes, image->fd));
    text_append(image->path, sizeof image->path, "/proc/self/fd/%d", image->fd);
    TRY(plugin_image_dlopen(image->path, &image->library));
    keep_dependencies(bytes);
    return CC_OK;
}

cc_status plugin_image_open(struct bytes bytes, struct plugin_image *image)
{
    if (is_cut_off(bytes)) {
        return status_set(CC_ERROR_PLUGIN, "the file is cut off");
    }
    *image = (struct plugin_image){.fd = memfd_create("cudacluster-plugin", MFD_CLOEXEC)};
    if (image->fd < 0) {
        return status_errno("memfd_create");
    }
    cc_status status = fill_and_load(bytes, image);
    if (status != CC_OK) {
        close(image->fd);
    }
    return status;
}

/* The loader knows a library by its path, so the descriptor stays taken while that is loaded. */
bool plugin_image_close(struct plugin_image *image)
{
    dlclose(image->library);
    image->library = dlopen(image->path, RTLD_NOW | RTLD_NOLOAD);
    if (image->library == NULL) {
        close(image->fd);
    }
    return image->library == NULL;
}
